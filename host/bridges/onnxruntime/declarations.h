/* The part of ONNX Runtime's C interface that the bridge uses, as lists. api.h makes declarations
 * of them, and a test compares them with the real header. */
#ifndef OPHOST_ONNXRUNTIME_DECLARATIONS_H
#define OPHOST_ONNXRUNTIME_DECLARATIONS_H

/* The version of the function table, which is the release's minor number. */
enum { NEEDED_API_VERSION = 24 };

/* clang-format off */

/* X(constant, value), for each enumeration */
#define ORT_ERROR_CODES(X) \
    X(ORT_FAIL, 1) X(ORT_INVALID_ARGUMENT, 2) X(ORT_NO_SUCHFILE, 3) X(ORT_NOT_IMPLEMENTED, 9)
#define ORT_CHARACTERISTICS(X) \
    X(INPUT_OUTPUT_REQUIRED, 0) X(INPUT_OUTPUT_OPTIONAL, 1) X(INPUT_OUTPUT_VARIADIC, 2)
#define ORT_MEMORY_TYPES(X) X(OrtMemTypeCPUInput, -2) X(OrtMemTypeDefault, 0)
#define ORT_DEVICE_TYPES(X) X(OrtMemoryInfoDeviceType_CPU, 0) X(OrtMemoryInfoDeviceType_GPU, 1)
#define ORT_DEVICE_MEMORY_TYPES(X) X(OrtDeviceMemoryType_HOST_ACCESSIBLE, 5)
#define ORT_OPTIMIZATION_LEVELS(X) X(ORT_DISABLE_ALL, 0)
#define ORT_ATTRIBUTE_TYPES(X) \
    X(ORT_OP_ATTR_INT, 1) X(ORT_OP_ATTR_INTS, 2) X(ORT_OP_ATTR_FLOAT, 3) X(ORT_OP_ATTR_FLOATS, 4) \
    X(ORT_OP_ATTR_STRING, 5) X(ORT_OP_ATTR_STRINGS, 6) X(ORT_OP_ATTR_TENSOR, 8)

/* The others are ONNX's numbers, as in the table of element types. */
#define ORT_ELEMENT_TYPES(X) X(ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, 0)

/* X(result, name, parameters), for the fields of OrtApiBase, and of OrtCustomOp after `version` */
#define ORT_BASE_FIELDS(X) \
    X(const OrtApi *, GetApi, (uint32_t)) \
    X(const char *, GetVersionString, (void))

#define ORT_CUSTOM_OP_FIELDS(X) \
    X(void *, CreateKernel, (const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *)) \
    X(const char *, GetName, (const OrtCustomOp *)) \
    X(const char *, GetExecutionProviderType, (const OrtCustomOp *)) \
    X(ONNXTensorElementDataType, GetInputType, (const OrtCustomOp *, size_t)) \
    X(size_t, GetInputTypeCount, (const OrtCustomOp *)) \
    X(ONNXTensorElementDataType, GetOutputType, (const OrtCustomOp *, size_t)) \
    X(size_t, GetOutputTypeCount, (const OrtCustomOp *)) \
    X(void, KernelCompute, (void *, OrtKernelContext *)) \
    X(void, KernelDestroy, (void *)) \
    X(OrtCustomOpInputOutputCharacteristic, GetInputCharacteristic, (const OrtCustomOp *, size_t)) \
    X(OrtCustomOpInputOutputCharacteristic, GetOutputCharacteristic, \
      (const OrtCustomOp *, size_t)) \
    X(OrtMemType, GetInputMemoryType, (const OrtCustomOp *, size_t)) \
    X(int, GetVariadicInputMinArity, (const OrtCustomOp *)) \
    X(int, GetVariadicInputHomogeneity, (const OrtCustomOp *)) \
    X(int, GetVariadicOutputMinArity, (const OrtCustomOp *)) \
    X(int, GetVariadicOutputHomogeneity, (const OrtCustomOp *)) \
    X(OrtStatus *, CreateKernelV2, \
      (const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *, void **)) \
    X(OrtStatus *, KernelComputeV2, (void *, OrtKernelContext *)) \
    X(OrtStatus *, InferOutputShapeFn, (const OrtCustomOp *, OrtShapeInferContext *)) \
    X(int, GetStartVersion, (const OrtCustomOp *)) \
    X(int, GetEndVersion, (const OrtCustomOp *)) \
    X(size_t, GetMayInplace, (int **, int **)) \
    X(void, ReleaseMayInplace, (int *, int *)) \
    X(size_t, GetAliasMap, (int **, int **)) \
    X(void, ReleaseAliasMap, (int *, int *))

/* X(slot in OrtApi, result, name, parameters) */
#define ORT_FUNCTIONS(X) \
    X(0, OrtStatus *, CreateStatus, (OrtErrorCode, const char *)) \
    X(2, const char *, GetErrorMessage, (const OrtStatus *)) \
    X(23, OrtStatus *, SetSessionGraphOptimizationLevel, \
      (OrtSessionOptions *, GraphOptimizationLevel)) \
    X(26, OrtStatus *, CreateCustomOpDomain, (const char *, OrtCustomOpDomain **)) \
    X(27, OrtStatus *, CustomOpDomain_Add, (OrtCustomOpDomain *, const OrtCustomOp *)) \
    X(28, OrtStatus *, AddCustomOpDomain, (OrtSessionOptions *, OrtCustomOpDomain *)) \
    X(51, OrtStatus *, GetTensorMutableData, (OrtValue *, void **)) \
    X(53, OrtStatus *, GetStringTensorDataLength, (const OrtValue *, size_t *)) \
    X(54, OrtStatus *, GetStringTensorContent, \
      (const OrtValue *, void *, size_t, size_t *, size_t)) \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, \
      (const OrtTypeInfo *, const OrtTensorTypeAndShapeInfo **)) \
    X(57, OrtStatus *, CreateTensorTypeAndShapeInfo, (OrtTensorTypeAndShapeInfo **)) \
    X(58, OrtStatus *, SetTensorElementType, \
      (OrtTensorTypeAndShapeInfo *, ONNXTensorElementDataType)) \
    X(59, OrtStatus *, SetDimensions, (OrtTensorTypeAndShapeInfo *, const int64_t *, size_t)) \
    X(60, OrtStatus *, GetTensorElementType, \
      (const OrtTensorTypeAndShapeInfo *, ONNXTensorElementDataType *)) \
    X(61, OrtStatus *, GetDimensionsCount, (const OrtTensorTypeAndShapeInfo *, size_t *)) \
    X(62, OrtStatus *, GetDimensions, (const OrtTensorTypeAndShapeInfo *, int64_t *, size_t)) \
    X(63, OrtStatus *, GetSymbolicDimensions, \
      (const OrtTensorTypeAndShapeInfo *, const char **, size_t)) \
    X(71, OrtStatus *, MemoryInfoGetName, (const OrtMemoryInfo *, const char **)) \
    X(72, OrtStatus *, MemoryInfoGetId, (const OrtMemoryInfo *, int *)) \
    X(77, OrtStatus *, AllocatorGetInfo, (const OrtAllocator *, const OrtMemoryInfo **)) \
    X(78, OrtStatus *, GetAllocatorWithDefaultOptions, (OrtAllocator **)) \
    X(85, OrtStatus *, KernelInfoGetAttribute_float, \
      (const OrtKernelInfo *, const char *, float *)) \
    X(86, OrtStatus *, KernelInfoGetAttribute_int64, \
      (const OrtKernelInfo *, const char *, int64_t *)) \
    X(87, OrtStatus *, KernelInfoGetAttribute_string, \
      (const OrtKernelInfo *, const char *, char *, size_t *)) \
    X(90, OrtStatus *, KernelContext_GetInput, \
      (const OrtKernelContext *, size_t, const OrtValue **)) \
    X(91, OrtStatus *, KernelContext_GetOutput, \
      (OrtKernelContext *, size_t, const int64_t *, size_t, OrtValue **)) \
    X(93, void, ReleaseStatus, (OrtStatus *)) \
    X(96, void, ReleaseValue, (OrtValue *)) \
    X(98, void, ReleaseTypeInfo, (OrtTypeInfo *)) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, (OrtTensorTypeAndShapeInfo *)) \
    X(101, void, ReleaseCustomOpDomain, (OrtCustomOpDomain *)) \
    X(76, OrtStatus *, AllocatorFree, (OrtAllocator *, void *)) \
    X(130, OrtStatus *, AddSessionConfigEntry, (OrtSessionOptions *, const char *, const char *)) \
    X(132, void, ReleaseAllocator, (OrtAllocator *)) \
    X(162, OrtStatus *, KernelInfoGetAttributeArray_float, \
      (const OrtKernelInfo *, const char *, float *, size_t *)) \
    X(163, OrtStatus *, KernelInfoGetAttributeArray_int64, \
      (const OrtKernelInfo *, const char *, int64_t *, size_t *)) \
    X(193, OrtStatus *, KernelContext_GetGPUComputeStream, (const OrtKernelContext *, void **)) \
    X(194, OrtStatus *, GetTensorMemoryInfo, (const OrtValue *, const OrtMemoryInfo **)) \
    X(225, void, MemoryInfoGetDeviceType, (const OrtMemoryInfo *, OrtMemoryInfoDeviceType *)) \
    X(230, OrtStatus *, KernelInfo_GetInputCount, (const OrtKernelInfo *, size_t *)) \
    X(231, OrtStatus *, KernelInfo_GetOutputCount, (const OrtKernelInfo *, size_t *)) \
    X(232, OrtStatus *, KernelInfo_GetInputName, (const OrtKernelInfo *, size_t, char *, size_t *)) \
    X(233, OrtStatus *, KernelInfo_GetOutputName, \
      (const OrtKernelInfo *, size_t, char *, size_t *)) \
    X(234, OrtStatus *, KernelInfo_GetInputTypeInfo, \
      (const OrtKernelInfo *, size_t, OrtTypeInfo **)) \
    X(235, OrtStatus *, KernelInfo_GetOutputTypeInfo, \
      (const OrtKernelInfo *, size_t, OrtTypeInfo **)) \
    X(236, OrtStatus *, KernelInfoGetAttribute_tensor, \
      (const OrtKernelInfo *, const char *, OrtAllocator *, OrtValue **)) \
    X(238, OrtStatus *, GetSessionConfigEntry, \
      (const OrtSessionOptions *, const char *, char *, size_t *)) \
    X(245, OrtStatus *, KernelInfo_GetLogger, (const OrtKernelInfo *, const OrtLogger **)) \
    X(252, OrtStatus *, GetResizedStringTensorElementBuffer, (OrtValue *, size_t, size_t, char **)) \
    X(267, OrtStatus *, ShapeInferContext_GetInputCount, (const OrtShapeInferContext *, size_t *)) \
    X(268, OrtStatus *, ShapeInferContext_GetInputTypeShape, \
      (const OrtShapeInferContext *, size_t, OrtTensorTypeAndShapeInfo **)) \
    X(269, OrtStatus *, ShapeInferContext_GetAttribute, \
      (const OrtShapeInferContext *, const char *, const OrtOpAttr **)) \
    X(270, OrtStatus *, ShapeInferContext_SetOutputTypeShape, \
      (const OrtShapeInferContext *, size_t, const OrtTensorTypeAndShapeInfo *)) \
    X(271, OrtStatus *, SetSymbolicDimensions, \
      (OrtTensorTypeAndShapeInfo *, const char **, size_t)) \
    X(272, OrtStatus *, ReadOpAttr, (const OrtOpAttr *, OrtOpAttrType, void *, size_t, size_t *)) \
    X(278, OrtStatus *, KernelInfoGetAllocator, \
      (const OrtKernelInfo *, OrtMemType, OrtAllocator **)) \
    X(297, const char *, GetKeyValue, (const OrtKeyValuePairs *, const char *)) \
    X(300, void, ReleaseKeyValuePairs, (OrtKeyValuePairs *)) \
    X(321, OrtDeviceMemoryType, MemoryInfoGetDeviceMemType, (const OrtMemoryInfo *)) \
    X(362, OrtStatus *, OpAttr_GetTensorAttributeAsOrtValue, (const OrtOpAttr *, OrtValue **)) \
    X(363, OrtStatus *, OpAttr_GetType, (const OrtOpAttr *, OrtOpAttrType *)) \
    X(391, OrtStatus *, KernelInfo_GetConfigEntries, (const OrtKernelInfo *, OrtKeyValuePairs **)) \
    X(414, OrtStatus *, GetTensorElementTypeAndShapeDataReference, \
      (const OrtValue *, ONNXTensorElementDataType *, const int64_t **, size_t *))

/* The same for version 25 of the table. The bridge does without them in version 24. */
#define ORT_FUNCTIONS_25(X) \
    X(417, OrtStatus *, KernelInfoGetAttributeArray_string, \
      (const OrtKernelInfo *, const char *, OrtAllocator *, char ***, size_t *))

/* clang-format on */

#endif
