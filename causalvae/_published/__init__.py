"""DAG-GNN and NOTEARS as their papers give them."""
