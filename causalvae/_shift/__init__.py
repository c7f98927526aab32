"""How domains differ, and labels carried from one to the others. No graph is learned."""
