"""Pages rendered on the server. A small script keeps them current, and every form works without it."""
