"""Problems in a kernel's feature space: its values, their cache, and the map and penalty."""
