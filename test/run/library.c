// Stands in for PartCCL where only its loading is tested.
typedef int nothing;
