"""Serves a thread to stock chat front ends. It is private: import `Chat` from `turnkeeper`."""
