"""Problems, studies, statistics and automatic design."""
