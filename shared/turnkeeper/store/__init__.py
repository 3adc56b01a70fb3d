"""All SQL, split by what it stores. Most functions take an open connection."""
