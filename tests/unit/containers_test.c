#include "checks.h"
#include "process/containers.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define POD "pod3f1c9a52_7c1e_4b7e_9d55_0c2f6a1b8e44"

static void assert_container(const char *path, const char *expected)
{
	char id[CONTAINER_ID_SIZE];

	assert_string_equal(container_of_cgroup(path, id) ? id : "(none)", expected ?: "(none)");
}

TEST(oci_runtimes_give_their_id_under_systemd_and_cgroupfs)
{
	static const char *const paths[] = {
		"/docker/" ID,
		"/system.slice/docker-" ID ".scope",
		"/system.slice/docker-" ID ".scope/system.slice/cron.service",
		"/default/" ID,
		"/kubepods/burstable/" POD "/" ID,
		"/kubepods/" POD "/crio-" ID,
		"/kubepods.slice/kubepods-" POD ".slice/cri-containerd-" ID ".scope",
		"/kubepods.slice/kubepods-" POD ".slice/crio-" ID ".scope/container",
		"/system.slice/containerd.service/kubepods-" POD ".slice:cri-containerd:" ID,
		"/machine.slice/libpod-" ID ".scope/container",
		"/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" ID ".scope",
		"/libpod_parent/libpod-" ID,
		"/system.slice/web.service/libpod-payload-" ID,
		"/../../system.slice/docker-" ID ".scope",
	};

	for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
		assert_container(paths[i], ID);
}

TEST(system_containers_give_their_name)
{
	assert_container("/lxc.payload.web-1/init.scope", "web-1");
	assert_container("/lxc/101/ns/system.slice", "101");
	assert_container("/lxc.payload/web", "web");
	assert_container("/machine.slice/systemd-nspawn@web.service/payload", "web");
	assert_container("/machine.slice/machine-web\\x2d1.scope/payload/init.scope", "web-1");
	assert_container("/machine.slice/web.scope/payload", "web");
}

TEST(the_innermost_container_counts)
{
	assert_container("/docker/" OTHER "/kubepods/" POD "/" ID, ID);
	assert_container("/lxc.payload.host/system.slice/docker-" ID ".scope", ID);
}

TEST(monitors_and_lookalikes_are_no_containers)
{
	static const char *const paths[] = {
		"",
		"/",
		"/system.slice/docker.service",
		"/kubepods.slice/kubepods-" POD ".slice",
		"/kubepods.slice/crio-conmon-" ID ".scope",
		"/machine.slice/libpod-conmon-" ID ".scope",
		"/machine.slice/machine-libpod_pod_" ID ".slice",
		"/system.slice/" ID ".service",
		"/docker/" ID "0",
		"/lxc",
		"/lxc.monitor.web",
		"/machine.slice/systemd-nspawn@web.service/supervisor",
		"/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt/vcpu0",
	};

	for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
		assert_container(paths[i], NULL);
}

TEST(a_name_of_any_length_fits)
{
	char path[1024], id[CONTAINER_ID_SIZE];

	snprintf(path, sizeof path, "/lxc/%0900d", 0);
	assert_true(container_of_cgroup(path, id));
	assert_int_equal(strlen(id), sizeof id - 1);
}

TEST(the_unit_is_the_innermost_that_holds_processes)
{
	static const char *const cases[][2] = {
		{ "/system.slice/nginx.service", "nginx.service" },
		{ "/system.slice/nginx.service/workers/3", "nginx.service" },
		{ "/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service" },
		{ "/user.slice/user-1000.slice/user@1000.service/app.slice/a\\x2db.scope",
		  "a\\x2db.scope" },
		{ "/system.slice/_cpu.service", "cpu.service" },
		{ "/init.scope", "init.scope" },
		{ "/system.slice", "" },
		{ "/.service", "" },
		{ "/", "" },
		{ "", "" },
	};
	char unit[CONTAINER_ID_SIZE];

	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		assert_int_equal(unit_of_cgroup(cases[i][0], unit), *cases[i][1] != 0);
		assert_string_equal(unit, cases[i][1]);
	}
}

#define UID "3f1c9a52-7c1e-4b7e-9d55-0c2f6a1b8e44"
#define STATIC_UID "0123456789abcdef0123456789abcdef"

TEST(a_pod_gives_its_uid_under_systemd_and_cgroupfs)
{
	static const char *const cases[][2] = {
		{ "/kubepods/burstable/pod" UID "/" ID, UID },
		{ "/kubepods/pod" STATIC_UID, STATIC_UID },
		{ "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-" POD
		  ".slice/crio-" ID ".scope",
		  UID },
		{ "/system.slice/containerd.service/kubepods-" POD ".slice:cri-containerd:" ID,
		  UID },
		{ "/system.slice/podman.service", "" },
		{ "/machine.slice/libpod-" ID ".scope", "" },
		{ "/kubepods/pod" UID "x", "" },
		{ "/kubepods.slice/kubepods-pod.slice", "" },
	};
	char uid[CONTAINER_ID_SIZE];

	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		assert_int_equal(pod_of_cgroup(cases[i][0], uid), *cases[i][1] != 0);
		assert_string_equal(uid, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(oci_runtimes_give_their_id_under_systemd_and_cgroupfs),
		cmocka_unit_test(system_containers_give_their_name),
		cmocka_unit_test(the_innermost_container_counts),
		cmocka_unit_test(monitors_and_lookalikes_are_no_containers),
		cmocka_unit_test(a_name_of_any_length_fits),
		cmocka_unit_test(the_unit_is_the_innermost_that_holds_processes),
		cmocka_unit_test(a_pod_gives_its_uid_under_systemd_and_cgroupfs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
