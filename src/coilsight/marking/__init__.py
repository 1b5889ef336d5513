"""Reading coil and billet IDs."""
