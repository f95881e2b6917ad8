"""Azure, Bedrock and Vertex: where their models are, and signing in with each vendor's own library."""
