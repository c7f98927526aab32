"""The variational autoencoder that trains all nodes together."""
