"""The sentences of a report that come from the account. The text, the JSON and the page share them."""
