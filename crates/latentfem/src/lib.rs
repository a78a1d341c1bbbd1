//! Physical fields, constants and forecasts with honest intervals, from an equation and a video or a sensor log.
