/* The last stage of an SSD detector: decode the boxes, then suppress those that overlap. */
#ifndef NN_DETECTION_H
#define NN_DETECTION_H

#include "real.h"

typedef struct {
    const Tensor *boxes, *scores, *anchors;
    float scales[4]; /* like boxes and anchors: y, x, height, width */
    int num_classes, max_detections, classes_per_detection, detections_per_class;
    float score_threshold, iou_threshold;
    bool regular;                       /* suppress within each class, not by each anchor's best score */
    const Tensor *corners, *candidates; /* float32 scratch: [anchors, 4] and [anchors] */
} Detector;

/* All float32. Boxes are top, left, bottom, right. Unused slots are 0. */
typedef struct {
    const Tensor *boxes, *classes, *scores, *count;
} Detections;

void nn_detection_postprocess(const Detector *detector, const Detections *found);

#endif
