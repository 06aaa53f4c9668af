"""The numbers behind each of the page's views. `page/views/` draws them."""
