"""Theory, pictures, the figures of the papers and the playground."""
