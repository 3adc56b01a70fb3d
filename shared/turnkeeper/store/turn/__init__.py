"""A turn's claim and its writes."""
