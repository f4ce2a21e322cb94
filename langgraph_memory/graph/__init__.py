"""What plugs into LangGraph: nodes, middleware, tools, identity and the checkpointer."""
