;;; flan-save.el --- What a save did to the running program  -*- lexical-binding: t; -*-

;;; Commentary:

;; The mode line, the message after each save, and what a save leaves to be
;; decided.  The server marks the definitions concerned with diagnostics.

;;; Code:

(require 'flan-server)

(defun flan--save-summary (save)
  "Return the result of SAVE in a few words."
  (cond ((plist-get save :question) "rename or replace?")
        ((equal (plist-get save :status) "installed")
         (format "installed in %.1f ms" (/ (plist-get save :micros) 1000.0)))
        (t (plist-get save :status))))

(defun flan--save-report (save)
  "Return the result of SAVE in full."
  (let ((parts (list (plist-get save :reason) (flan--save-summary save))))
    (pcase-dolist (`(,key . ,template)
                   '((:names . "changed %s")
                     (:stale . "still running old code: %s (M-x flan-rerun)")
                     (:kept . "kept the value of %s (M-x flan-reset)")))
      (when (> (length (plist-get save key)) 0)
        (push (format template (mapconcat #'identity (plist-get save key) ", ")) parts)))
    (mapconcat #'identity (nreverse (delq nil parts)) "; ")))

(defun flan--mode-line ()
  "Return the program's name and state, and the last save's result."
  (when-let* ((server (flan--find-server))
              (program (flan--program server)))
    (let* ((save (flan--last-save server))
           (text (format "[%s %s%s]"
                         (file-name-nondirectory (plist-get program :root))
                         (flan--state server)
                         (if save (concat ", " (flan--save-summary save)) ""))))
      (propertize (replace-regexp-in-string "%" "%%" text)
                  'face (and (or (flan--stop server)
                                 (member (plist-get save :status) '("refused" "errors")))
                             'warning)
                  'help-echo (and save (flan--save-report save))))))

(defun flan-answer ()
  "Say whether the last save renamed something, or replaced it."
  (interactive)
  (let* ((server (flan--current-server))
         (save (flan--last-save server))
         (question (or (plist-get save :question)
                       (user-error "The last save left no question")))
         (rename (y-or-n-p (format "Was %s renamed to %s (n drops its values)? "
                                   (plist-get question :from)
                                   (plist-get question :to)))))
    (unless (eq save (flan--last-save server))
      (user-error "A later save has replaced that question"))
    (flan--request :flan/answer `(:rename ,(or rename :json-false)))))

(defun flan-reset (name)
  "Give the global NAME its initial value again."
  (interactive
   (let ((kept (append (plist-get (flan--last-save (flan--current-server)) :kept) nil)))
     (list (completing-read "Reset global: " kept nil nil nil nil
                            (or kept (thing-at-point 'symbol t))))))
  (flan--request :flan/reset `(:name ,name)
                 (lambda (_) (message "Flan: reset %s" name))))

(defun flan--report-save (server method params)
  "Report the save in PARAMS from SERVER, if METHOD is about one."
  (when (eq method 'flan/didReload)
    (message "Flan: %s" (flan--save-report params))
    (when (plist-get params :question)
      (flan--later server #'flan-answer))))

(add-hook 'flan-notification-functions #'flan--report-save)

(provide 'flan-save)
;;; flan-save.el ends here
