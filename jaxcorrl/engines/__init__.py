"""The protocol, played episode by episode (scan) or a phase at a time (leap)."""
