"""The parts of a sweep file, each read and checked. Nothing here builds a problem."""
