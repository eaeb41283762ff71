"""The primitives that have a CPU kernel in MindSpore Lite 2.0.0 for x86, for each type. They are from its registry."""

_NAMES = {
    "float32": """
        Abs Activation AddFusion AddN AdderFusion Affine AllGather ArgMaxFusion ArgMinFusion Assert
        AvgPoolFusion BatchNorm BatchToSpace BatchToSpaceND BiasAdd BroadcastTo Call Cast Ceil Clip Concat
        ConstantOfShape Conv2DFusion Conv2dTransposeFusion Cos Crop CropAndResize CumSum DepthToSpace
        DetectionPostProcess DivFusion DynamicQuant Eltwise EmbeddingLookupFusion Equal Erf ExpFusion ExpandDims
        Fill FillV2 Flatten FlattenGrad Floor FloorDiv FloorMod FormatTranspose FullConnection FusedBatchNorm
        GLU GRU Gather GatherD GatherNd Greater GreaterEqual InstanceNorm InvertPermutation IsFinite
        L2NormalizeFusion LRN LSTM LayerNormFusion Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot
        LogicalOr LshProjection MatMulFusion MaxPoolFusion Maximum Minimum Mod MulFusion NLLLoss Neg
        NonMaxSuppression NotEqual OnesLike PReLUFusion PadFusion PartialFusion PowFusion PriorBox
        QuantDTypeCast ROIPooling RaggedRange RandomNormal RandomStandardNormal Range Rank RealDiv Reciprocal
        ReduceFusion ReduceScatter Reshape Resize ReverseSequence ReverseV2 Round Rsqrt ScaleFusion
        ScatterNdUpdate Shape Sin Size SliceFusion Softmax SpaceToBatch SpaceToBatchND SpaceToDepth
        SparseFillEmptyRows SparseSegmentSum SparseToDense Splice Split SplitWithOverlap Sqrt Square
        SquaredDifference Squeeze Stack StridedSlice SubFusion Switch SwitchLayer TensorListFromTensor
        TensorListGetItem TensorListReserve TensorListSetItem TensorListStack TensorScatterAdd TileFusion
        TopKFusion Transpose Tril Triu Unique Unsqueeze Unstack Where ZerosLike
    """,
    "int8": """
        Abs Activation AddFusion ArgMaxFusion ArgMinFusion AvgPoolFusion BatchNorm BatchToSpace BatchToSpaceND
        BiasAdd Cast Ceil Concat Conv2DFusion Conv2dTransposeFusion Cos Crop DepthToSpace DetectionPostProcess
        DivFusion Eltwise Equal ExpandDims FillV2 Floor FullConnection FusedBatchNorm Gather GatherNd Greater
        GreaterEqual L2NormalizeFusion LayerNormFusion LeakyRelu Less LessEqual Log LogicalNot MatMulFusion
        MaxPoolFusion MulFusion NotEqual PadFusion PowFusion PriorBox QuantDTypeCast Reciprocal ReduceFusion
        Reshape Resize Round Rsqrt ScaleFusion Shape Sin SliceFusion Softmax SpaceToBatch SpaceToBatchND Split
        Sqrt Square Squeeze StridedSlice SubFusion TopKFusion Transpose Tril Triu Unsqueeze
    """,
    "int32": """
        Abs Activation AddFusion ArgMaxFusion ArgMinFusion BroadcastTo Call Cast Clip Concat ConstantOfShape
        Crop CumSum CustomPredict DivFusion Equal ExpandDims Fill Flatten FloorDiv FloorMod Gather GatherD
        GatherNd Greater GreaterEqual HashtableLookup InvertPermutation Less LessEqual LogicalAnd Maximum
        Minimum Mod MulFusion Neg NotEqual OneHot OnesLike PartialFusion RaggedRange Range ReduceFusion Reshape
        ReverseV2 ScatterNd ScatterNdUpdate Shape Size SliceFusion SparseFillEmptyRows SparseReshape
        SparseSegmentSum SparseToDense Split Squeeze Stack StridedSlice SubFusion Switch SwitchLayer
        TensorListFromTensor TensorListGetItem TensorListReserve TensorListSetItem TensorListStack
        TensorScatterAdd TileFusion TopKFusion Transpose Tril Triu UniformReal Unique Unsqueeze Unstack Where
        ZerosLike
    """,
    "bool": """
        AddFusion Assert BroadcastTo Call Cast Concat ExpandDims Fill FillV2 Gather GatherNd LogicalAnd
        LogicalNot LogicalOr NonZero PartialFusion ReduceFusion Reshape Select Shape Squeeze Switch SwitchLayer
        TileFusion Transpose Tril Triu Unsqueeze Where
    """,
    "uint8": """
        BroadcastTo Cast FillV2 QuantDTypeCast Shape TileFusion Transpose Tril Triu Unsqueeze
    """,
    "int64": """
        Cast ConstantOfShape NotEqual Shape Split StridedSlice Tril Triu Unsqueeze
    """,
}
KERNELS = {dtype: frozenset(names.split()) for dtype, names in _NAMES.items()}
