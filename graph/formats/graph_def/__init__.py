"""GraphDef and the messages inside it."""
