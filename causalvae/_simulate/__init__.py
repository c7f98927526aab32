"""Tables drawn from a known causal graph."""
