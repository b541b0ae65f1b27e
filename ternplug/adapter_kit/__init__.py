"""What an adapter may use of the upper layers, and what every adapter needs."""
