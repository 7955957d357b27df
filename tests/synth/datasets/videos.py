"""Generated video files."""

from fractions import Fraction

import av
import numpy as np

FPS, FRAME_COUNT, WIDTH, HEIGHT = 10, 60, 96, 48


def make_image(index):
    """Return an image with a white bar whose left edge is at x = `index`."""
    image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    image[8:24, index : index + 16] = 255
    return image


def write_video(path, images=None, codec="libx264", pix_fmt="yuv420p", fps=FPS, **settings):
    """`settings`: `options`, `muxer_options`, `pts`, `colour_tags`, `rotation` and `audio_s`."""
    images = [make_image(index) for index in range(FRAME_COUNT)] if images is None else images
    height, width = images[0].shape[:2]
    defaults = {"g": "10", "bf": "0", "sc_threshold": "0"} if codec == "libx264" else {}
    options = defaults | settings.get("options", {})
    with av.open(path, "w", container_options=settings.get("muxer_options")) as container:
        stream = container.add_stream(codec, fps, options, pix_fmt=pix_fmt, width=width, height=height)
        for name, value in settings.get("colour_tags", {}).items():
            setattr(stream.codec_context, name, value)
        if "rotation" in settings:
            stream.set_display_rotation(settings["rotation"])
        if "audio_s" in settings:
            audio = container.add_stream("aac", 8000, layout="mono")
            samples = np.zeros((1, round(8000 * settings["audio_s"])), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence) + audio.encode())
        for pts, image in zip(settings.get("pts", range(len(images))), images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24" if image.dtype == np.uint8 else "rgb48le")
            frame.pts, frame.time_base = pts, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def zero_packets(path, frame_indices):
    content = bytearray(path.read_bytes())
    with av.open(path) as container:
        fps = container.streams.video[0].average_rate
        for packet in container.demux(video=0):
            if packet.size and round(packet.pts * packet.time_base * fps) in frame_indices:
                content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    return path
