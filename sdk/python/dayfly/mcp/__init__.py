"""dayfly-mcp, a server of the Model Context Protocol. It needs the extra "mcp" of this package."""
