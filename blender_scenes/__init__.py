"""Scene description types, and the only code that imports bpy."""
