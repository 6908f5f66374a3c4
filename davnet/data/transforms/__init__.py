"""What is done to a scan on its way to the network."""
