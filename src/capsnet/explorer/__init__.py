"""The web page of `capsnet-explore`, and its server."""
