"""Secrets, certificates and tokens, read from where the config says. No message holds one."""
