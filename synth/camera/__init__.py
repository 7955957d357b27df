"""The camera model: projection, lens effects and the sensor."""
