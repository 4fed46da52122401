"""Pictures of graphs, with no need for Graphviz."""
