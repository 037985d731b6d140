"""Deciding which libraries some SPECs stand for. Nothing here changes the store."""
