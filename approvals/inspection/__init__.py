"""What a reviewer would miss by reading a payload as its recipient will.

`characters` marks what does not show, `markup` reads an HTML mail, `domains` spots look-alikes, and `flags` lists
it all for one operation. All but `cleaning` return plain text, for any interface to escape in its own way.
"""
