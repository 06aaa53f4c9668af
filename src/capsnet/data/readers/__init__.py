"""A reader lists the examples in one kind of file, and decodes them. It makes no split."""
