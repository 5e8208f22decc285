"""Case to messages, and reply to parsed answer and checks."""
