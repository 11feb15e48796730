"""Basler cameras, through pypylon. Each frame is exposed by a software trigger, so none can be stale."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pypylon import genicam, pylon

from rakelight.core.images import Pixels
from rakelight.line.connectors.camera import CameraError
from rakelight.line.connectors.config import CameraConfig


@contextmanager
def _as_camera_error() -> Iterator[None]:
    try:
        yield
    except genicam.GenericException as error:
        raise CameraError(str(error).partition(" : ")[0].strip()) from None


def _find(serial: str) -> Any:
    factory = pylon.TlFactory.GetInstance()
    # With the emulator on, leave real cameras alone: looking for them broadcasts on every network.
    finder = factory.CreateTl("BaslerCamEmu") if os.environ.get("PYLON_CAMEMU") else factory
    attached = {device.GetSerialNumber(): device for device in finder.EnumerateDevices()}
    if serial == "any" and len(attached) == 1:
        (serial,) = attached
    if serial not in attached:
        raise CameraError(
            f"give the serial number of an attached Basler camera ({', '.join(attached)}), not '{serial}'"
            if attached
            else "no Basler camera is attached"
        )
    return factory.CreateDevice(attached[serial])


class Basler:
    def __init__(self, config: CameraConfig) -> None:
        self._timeout_ms = config.timeout_ms
        with _as_camera_error():
            self.device = pylon.InstantCamera(_find(config.basler or "any"))
            try:
                self._start(config)
            except genicam.GenericException:
                self.close()
                raise

    def _start(self, config: CameraConfig) -> None:
        self.device.Open()
        if config.features:
            pylon.FeaturePersistence.Load(str(config.features), self.device.GetNodeMap(), True)
        pylon.SoftwareTriggerConfiguration().OnOpened(self.device)  # last, so that it overrides the file
        self.device.StartGrabbing(pylon.GrabStrategy_OneByOne)
        self._converter = pylon.ImageFormatConverter()
        self._converter.OutputBitAlignment.Value = "MsbAligned"  # 10 and 12 bits fill the 16-bit range

    def read(self) -> Pixels:
        with _as_camera_error():
            while self.device.NumReadyBuffers.Value:
                self.device.RetrieveResult(0, pylon.TimeoutHandling_Return).Release()
            if self.device.CanWaitForFrameTriggerReady():
                self.device.WaitForFrameTriggerReady(self._timeout_ms, pylon.TimeoutHandling_ThrowException)
            self.device.ExecuteSoftwareTrigger()
            result = self.device.RetrieveResult(self._timeout_ms, pylon.TimeoutHandling_Return)
            if not result.IsValid():
                raise CameraError(f"no frame within {self._timeout_ms} ms")
            with result:
                if not result.GrabSucceeded():
                    raise CameraError(f"incomplete frame: {result.GetErrorDescription()}")
                return self._pixels(result)

    def _pixels(self, result: Any) -> Pixels:
        kind = result.GetPixelType()
        if not pylon.IsMonoImage(kind):
            wanted = pylon.PixelType_RGB8packed
        else:
            wanted = pylon.PixelType_Mono8 if pylon.BitDepth(kind) <= 8 else pylon.PixelType_Mono16
        self._converter.OutputPixelFormat = wanted
        return self._converter.Convert(result).GetArray()

    def check(self) -> None:
        with _as_camera_error():
            if self.device.IsCameraDeviceRemoved() or not self.device.IsGrabbing():
                raise CameraError("unplugged")

    def close(self) -> None:
        self.device.DestroyDevice()
