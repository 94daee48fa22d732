"""S3 and the servers that speak its protocol. No client is loaded until one is used."""
