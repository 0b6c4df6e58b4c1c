"""Dictionary learning among junk samples."""
