"""The typed records that stages exchange."""
