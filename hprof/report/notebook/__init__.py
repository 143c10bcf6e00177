"""Short displays for IPython and Jupyter, as text and as HTML."""
