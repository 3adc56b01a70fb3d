"""What runs wait for: requests, mail and locks."""
