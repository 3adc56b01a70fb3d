"""The code that users register: a folder for each framework, and the registry of them."""
