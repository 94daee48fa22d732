"""Recognizing which field holds the client, the account, the URL and so on."""
