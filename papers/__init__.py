"""One runnable reproduction for each source. `python -m papers` runs them all."""
