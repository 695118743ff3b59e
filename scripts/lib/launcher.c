// The static program that scripts/lib/bundle.sh wraps around a dynamic one. It copies the files that it
// carries into memory, and has their own loader run the program. It writes nothing to disk, and sets no
// variable that a child would inherit.
#define _GNU_SOURCE
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct file {
  const char *name, *begin, *end;
};

// The loader, the program, its libraries, and an entry without a name.
extern const struct file bundled[];

// Returns the path of the copy.
static char* unpack(const struct file* file) {
  const int fd = memfd_create(file->name, 0);
  char* path = NULL;
  if (fd < 0 || write(fd, file->begin, file->end - file->begin) != file->end - file->begin ||
      asprintf(&path, "/proc/self/fd/%d", fd) < 0) {
    err(126, "cannot copy %s into memory", file->name);
  }
  return path;
}

int main(int argc, char** argv) {
  char* libraries = NULL;
  size_t size = 0;
  FILE* list = open_memstream(&libraries, &size);
  for (const struct file* file = bundled + 2; file->name; ++file) fprintf(list, "%s ", unpack(file));
  fclose(list);
  // The loader looks for no library whose name it has loaded already.
  char* head[] = {unpack(bundled), "--argv0", argv[0], "--preload", libraries, unpack(bundled + 1)};
  char** command = malloc(sizeof(head) + argc * sizeof(*argv));
  memcpy(mempcpy(command, head, sizeof(head)), argv + 1, argc * sizeof(*argv));
  execv(command[0], command);
  err(126, "cannot start: /proc must be mounted, and vm.memfd_noexec must be 0");
}
