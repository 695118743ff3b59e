// MIG for the stub NVML. Like a card, it refuses to create an instance that overlaps another, and to destroy
// one that a container runs on. Instances last as long as the process, and each has one compute instance that
// fills it.
//
// A profile's id is its index in STUB_PROFILES, and an instance's id is its start.

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "nvml_stub.h"

enum { kMemorySlices = 8, kMaxProfiles = 5 };

struct Placement {
  unsigned start, size;
};

// Decoders, encoders and the like. The stub has none.
struct Engines {
  unsigned counts[5];
};

struct ProfileInfo {
  unsigned id, peer_to_peer, slices, most_instances, multiprocessors;
  struct Engines engines;
  unsigned long long mib;
};

struct ComputeProfileInfo {
  unsigned id, slices, most_instances, multiprocessors;
  struct Engines engines;
};

struct InstanceInfo {
  struct Device* card;
  unsigned id, profile;
  struct Placement placement;
};

struct ComputeInstanceInfo {
  struct Device *card, *instance;
  unsigned id, profile;
  struct Placement placement;
};

struct Attributes {
  unsigned multiprocessors;
  struct Engines engines;
  unsigned slices, compute_slices;
  unsigned long long mib;
};

static struct Profile profiles[kMaxProfiles];
static unsigned profile_count;
static bool in_mig_mode[kMaxCards];
static struct Device instances[kMaxCards][kMemorySlices];  // By start. One with no profile does not exist.

static unsigned ProfileId(const struct Device* instance) { return (unsigned)(instance->profile - profiles); }
static unsigned Mask(unsigned start, unsigned size) { return ((1U << size) - 1) << start; }

static int PutDevice(struct Device** out, struct Device* device, bool exists) {
  if (!exists) return kNotFound;
  *out = device;
  return kSuccess;
}

static unsigned SlicesInUse(unsigned card) {
  unsigned used = 0;
  for (unsigned start = 0; start < kMemorySlices; ++start) {
    const struct Profile* profile = instances[card][start].profile;
    if (profile) used |= Mask(start, profile->size);
  }
  return used;
}

// The stub runtime keeps a file for each device of each running container.
static bool HasProcesses(const struct Device* device) {
  char uuid[96], pattern[128];
  nvmlDeviceGetUUID(device, uuid, sizeof uuid);
  snprintf(pattern, sizeof pattern, "/run/in-use/%s@*", uuid);
  glob_t found;
  const bool any = glob(pattern, 0, NULL, &found) == 0;
  globfree(&found);
  return any;
}

__attribute__((constructor)) static void ReadSettings(void) {
  int length = 0;
  for (const char* text = getenv("STUB_PROFILES"); profile_count < kMaxProfiles;
       text += length, ++profile_count) {
    struct Profile* next = &profiles[profile_count];
    if (sscanf(text, "%u,%u,%u,%u,%u%n", &next->slices, &next->size, &next->mib, &next->multiprocessors,
               &next->starts, &length) != 5) {
      break;
    }
  }
  for (unsigned card = 0; card < Setting("STUB_MIG_CARDS"); ++card) in_mig_mode[card] = true;
  unsigned card = 0, profile = 0, start = 0;
  for (const char* text = getenv("STUB_INSTANCES");
       sscanf(text, "%u,%u,%u%n", &card, &profile, &start, &length) == 3; text += length) {
    instances[card][start] = (struct Device){card, &profiles[profile], start, true};
  }
}

// Cards.

int nvmlDeviceGetMigMode(const struct Device* card, unsigned* current, unsigned* pending) {
  if (profile_count == 0) return kNotSupported;
  *pending = in_mig_mode[card->card];
  return Put(current, *pending);
}

int nvmlDeviceGetGpuInstanceProfileInfo(const struct Device* card, unsigned id, struct ProfileInfo* info) {
  if (id >= profile_count || !in_mig_mode[card->card]) return kNotSupported;
  const struct Profile* profile = &profiles[id];
  *info = (struct ProfileInfo){.id = id,
                               .slices = profile->slices,
                               .most_instances = (unsigned)__builtin_popcount(profile->starts),
                               .multiprocessors = profile->multiprocessors,
                               .mib = profile->mib};
  return kSuccess;
}

int nvmlDeviceGetGpuInstancePossiblePlacements(const struct Device* card, unsigned id,
                                               struct Placement* placements, unsigned* count) {
  *count = 0;
  for (unsigned start = 0; start < kMemorySlices; ++start) {
    if (!(profiles[id].starts & Mask(start, 1))) continue;
    if (placements) placements[*count] = (struct Placement){start, profiles[id].size};
    ++*count;
  }
  return kSuccess;
}

int nvmlDeviceGetComputeRunningProcesses(const struct Device* device, unsigned* count, void* processes) {
  return Put(count, HasProcesses(device));
}

int nvmlDeviceGetGraphicsRunningProcesses(const struct Device* device, unsigned* count, void* processes) {
  return Put(count, 0);
}

// GPU instances.

int nvmlDeviceCreateGpuInstanceWithPlacement(const struct Device* card, unsigned id,
                                             const struct Placement* placement, struct Device** instance) {
  const unsigned start = placement->start;
  if (id >= profile_count || start >= kMemorySlices) return kInvalidArgument;
  if (!(profiles[id].starts & Mask(start, 1)) || placement->size != profiles[id].size)
    return kInvalidArgument;
  if (SlicesInUse(card->card) & Mask(start, placement->size)) return kInsufficientResources;
  usleep(1000 * Setting("STUB_CREATE_MS"));
  *instance = &instances[card->card][start];
  **instance = (struct Device){card->card, &profiles[id], start, false};
  return kSuccess;
}

int nvmlDeviceGetGpuInstances(const struct Device* card, unsigned id, struct Device** found,
                              unsigned* count) {
  *count = 0;
  for (unsigned start = 0; start < kMemorySlices; ++start) {
    struct Device* instance = &instances[card->card][start];
    if (instance->profile == &profiles[id]) found[(*count)++] = instance;
  }
  return kSuccess;
}

int nvmlDeviceGetGpuInstanceById(const struct Device* card, unsigned id, struct Device** instance) {
  if (id >= kMemorySlices) return kNotFound;
  return PutDevice(instance, &instances[card->card][id], instances[card->card][id].profile != NULL);
}

int nvmlGpuInstanceGetInfo(const struct Device* instance, struct InstanceInfo* info) {
  const struct Placement placement = {instance->start, instance->profile->size};
  *info = (struct InstanceInfo){CardAt(instance->card), instance->start, ProfileId(instance), placement};
  return kSuccess;
}

int nvmlGpuInstanceDestroy(struct Device* instance) {
  if (instance->has_compute_instance) return kInUse;
  instance->profile = NULL;
  return kSuccess;
}

// Compute instances. NVML numbers their profiles as it numbers those of GPU instances.

int nvmlGpuInstanceGetComputeInstanceProfileInfo(const struct Device* instance, unsigned id, unsigned engines,
                                                 struct ComputeProfileInfo* info) {
  if (id != ProfileId(instance)) return kNotSupported;
  *info = (struct ComputeProfileInfo){.id = id,
                                      .slices = instance->profile->slices,
                                      .most_instances = 1,
                                      .multiprocessors = instance->profile->multiprocessors};
  return kSuccess;
}

int nvmlGpuInstanceCreateComputeInstance(struct Device* instance, unsigned id, struct Device** compute) {
  if (instance->has_compute_instance) return kInsufficientResources;
  instance->has_compute_instance = true;
  *compute = instance;
  return kSuccess;
}

int nvmlGpuInstanceGetComputeInstances(struct Device* instance, unsigned id, struct Device** found,
                                       unsigned* count) {
  *found = instance;
  return Put(count, instance->has_compute_instance);
}

int nvmlGpuInstanceGetComputeInstanceById(struct Device* instance, unsigned id, struct Device** compute) {
  return PutDevice(compute, instance, id == 0 && instance->has_compute_instance);
}

int nvmlComputeInstanceGetInfo(struct Device* compute, struct ComputeInstanceInfo* info) {
  const struct Placement placement = {0, compute->profile->slices};
  *info = (struct ComputeInstanceInfo){CardAt(compute->card), compute, 0, ProfileId(compute), placement};
  return kSuccess;
}

int nvmlComputeInstanceDestroy(struct Device* compute) {
  if (HasProcesses(compute)) return kInUse;
  compute->has_compute_instance = false;
  return kSuccess;
}

// MIG devices.

int nvmlDeviceGetMaxMigDeviceCount(const struct Device* card, unsigned* count) {
  return Put(count, kMemorySlices - 1);
}
int nvmlDeviceIsMigDeviceHandle(const struct Device* device, unsigned* is) {
  return Put(is, device->profile != NULL);
}
int nvmlDeviceGetGpuInstanceId(const struct Device* device, unsigned* id) { return Put(id, device->start); }
int nvmlDeviceGetComputeInstanceId(const struct Device* device, unsigned* id) { return Put(id, 0); }

int nvmlDeviceGetMigDeviceHandleByIndex(const struct Device* card, unsigned index, struct Device** device) {
  return PutDevice(device, &instances[card->card][index], instances[card->card][index].has_compute_instance);
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(const struct Device* device, struct Device** card) {
  *card = CardAt(device->card);
  return kSuccess;
}

int nvmlDeviceGetAttributes(const struct Device* device, struct Attributes* attributes) {
  const struct Profile* profile = device->profile;
  if (!profile) return kNotSupported;
  *attributes = (struct Attributes){.multiprocessors = profile->multiprocessors,
                                    .slices = profile->slices,
                                    .compute_slices = profile->slices,
                                    .mib = profile->mib};
  return kSuccess;
}
