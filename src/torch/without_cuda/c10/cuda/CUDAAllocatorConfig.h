#pragma once

#include <cuda_stand_ins.h>
