// Built with raylib. The agent calls this many times a second while a dev program is stopped or parked.

#define GLFW_INCLUDE_NONE
#include "GLFW/glfw3.h"
#include "raylib.h"

void flan_attend_window(double seconds_waited) {
    if (!IsWindowReady()) return;
    // The clock stands still, or the first frame after the stop would seem to have lasted for all of it.
    double time = glfwGetTime() - seconds_waited;
    glfwSetTime(time > 0 ? time : 0);
    // Not `PollInputEvents`, which blocks while the window is minimised, and forgets the stopped frame's key presses.
    glfwPollEvents();
}
