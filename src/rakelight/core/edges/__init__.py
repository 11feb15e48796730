"""Sub-pixel edges by the partial-area method.

Trujillo-Pino, Krissian, Alemán-Flores and Santana-Cedrés, "Accurate subpixel edge location based on
partial area effect", Image and Vision Computing 31 (2013). A pixel that an edge crosses mixes the two
sides' intensities by area, so the sum of a column across the edge tells where the edge is.
"""

from rakelight.core.edges.detection import Edges, find_edges, restore

__all__ = ["Edges", "find_edges", "restore"]
