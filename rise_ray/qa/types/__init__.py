"""The built-in question types. Each function says what it asks about and when it abstains."""
