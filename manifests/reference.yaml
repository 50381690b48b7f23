# Every key of a manifest. Paths are relative to this file, absolute, or s3://. docs/reference.md has the types.
format_version: 1 # optional
intersections:
- id: main-and-5th # ids are text, even 007 or 2024-05-01
  split: test # optional: train or test
  region: {x: [-40, 40], y: [-40, 40]} # the ground to track: metres, right-handed, z up. It may lie far out, as in UTM
  ground_z: 0 # optional: the road's rough height
  priors: junction.osm # optional: lanes, stop lines, crosswalks and signals, as YAML, JSON or a Lanelet2 map
  map_origin: [42.229, -83.739] # optional: the latitude and longitude of x = y = 0, for a Lanelet2 map
  cameras:
  - id: north
    image_size: [1920, 1080] # width, height
    lens: pinhole # optional: pinhole or fisheye, as OpenCV defines them
    intrinsics: [[1400, 0, 960], [0, 1400, 540], [0, 0, 1]]
    distortion: [-0.1, 0.02, 0, 0, 0] # optional: k1, k2, p1, p2, k3
    world_to_camera: # to x right, y down, z forward. This camera is at (0, 30, 10), and looks at the origin
    - [-1, 0, 0, 0]
    - [0, 0.3162, -0.9487, 0]
    - [0, -0.9487, -0.3162, 31.62]
    - [0, 0, 0, 1]
    occluders: north.occluders.png # optional: non-zero pixels hide the road
    private: [[[0, 0], [300, 0], [300, 200], [0, 200]]] # optional: polygons that no shard or report may show
  - id: above
    image_size: [1280, 960]
    lens: fisheye
    intrinsics: [[320, 0, 640], [0, 320, 480], [0, 0, 1]]
    distortion: [0.002, 0, 0, 0] # k1, k2, k3, k4
    world_to_camera: [[1, 0, 0, -15], [0, -1, 0, -15], [0, 0, -1, 10], [0, 0, 0, 1]] # at (15, -15, 10), looking down
  - id: kerb # without a calibration it gives 2D tracks, and the questions that those can answer
    image_size: [1280, 720]
  recordings:
  - id: morning
    fps: 10 # the sampling rate, whatever the video's own. Questions need a multiple of 5
    start: 8.0 # optional: seconds after the earliest view's first frame
    end: 608.0 # optional
    signals: morning.signals.csv # optional: a signal controller's log
    signals_offset: -2.5 # optional: seconds added to the log's times
    views: # by camera id
      north: {video: north.mp4, offset: 0.4} # offset: seconds added to its times
      above: {frames: above, time_format: '%Y-%m-%d %H-%M-%S-%f'} # pictures that are named by their times
      kerb: {video: kerb.mp4, masks: kerb.masks.jsonl.gz} # a view with masks skips the segmenter
  - id: evening
    fps: 5
    views:
      north: {frames: evening, frame_rate: 25} # numbered pictures, and how many were taken a second
