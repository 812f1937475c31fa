"""What runs beside the user's program: a simulated GPU, an observer and a scratch area.

This package runs in the user's interpreter (Python 3.10 or newer), which has torch but need not
have placefix. So it imports nothing else of placefix, and its own modules by relative name.
`install.install()` turns the simulation on for the rest of the process.
"""
